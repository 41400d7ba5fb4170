//! Shortest paths: B-trees, a heap and iterators.
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

#[no_mangle]
pub unsafe extern "C" fn distance(edges: *const [u32; 3], count: usize, from: u32, to: u32) -> i64 {
    let mut next: BTreeMap<u32, Vec<(u32, u32)>> = BTreeMap::new();
    for &[a, b, cost] in std::slice::from_raw_parts(edges, count) {
        next.entry(a).or_default().push((b, cost));
    }
    let mut best = BTreeMap::from([(from, 0u64)]);
    let mut queue = BinaryHeap::from([Reverse((0u64, from))]);
    while let Some(Reverse((so_far, node))) = queue.pop() {
        for &(neighbour, cost) in next.get(&node).into_iter().flatten() {
            let total = so_far + u64::from(cost);
            if best.get(&neighbour).map_or(true, |&known| total < known) {
                best.insert(neighbour, total);
                queue.push(Reverse((total, neighbour)));
            }
        }
    }
    best.get(&to).map_or(-1, |&total| total as i64)
}
