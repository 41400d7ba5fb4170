//! Word counts: strings, hash maps, sorting and formatting.
use std::collections::HashMap;

fn ranked(text: &str) -> Vec<(String, usize)> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    ranked
}

#[no_mangle]
pub unsafe extern "C" fn report(text: *const u8, size: usize) -> usize {
    let text = String::from_utf8_lossy(std::slice::from_raw_parts(text, size));
    let lines: Vec<String> = ranked(&text).iter().map(|(word, count)| format!("{count:>6} {word}")).collect();
    lines.join("\n").len()
}
