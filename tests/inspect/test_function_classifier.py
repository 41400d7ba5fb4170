"""The decoders and the function classifier, on short byte strings."""

import random

import pytest

from shipway.inspect.machine import aarch64, steps, x86
from shipway.inspect.machine.function import Looks, judge
from shipway.inspect.machine.steps import MachineStep
from shipway.inspect.machine.x86_decoder import Decoder
from shipway.inspect.machine.x86_text import register_set as bits
from shipway.inspect.names import ExportTrie, NameTable

pytestmark = pytest.mark.quick
LINUX, WINDOWS, X86 = (
    x86.processor("x86_64", "linux"),
    x86.processor("x86_64", "windows"),
    x86.processor("x86", "linux"),
)


def test_an_empty_function_with_variable_arguments_proves_nothing():
    parks_four_registers = bytes.fromhex("48894c2408 4889542410 4c89442418 4c894c2420 c3")
    assert judge(parks_four_registers, WINDOWS) != Looks.UNOPTIMIZED


def test_the_end_of_a_function_that_was_taken_for_a_whole_one_proves_nothing():
    stores_and_reloads = "48897c2460 4889542448 488b4c2460 48890e 488b4c2448 48894e08"
    makes_frame, frees_frame = "4883ec78", "4883c478 c3"
    assert judge(bytes.fromhex(makes_frame + stores_and_reloads + frees_frame), LINUX) >= Looks.WASTEFUL
    assert judge(bytes.fromhex(stores_and_reloads + frees_frame), LINUX) == Looks.UNCLEAR


@pytest.mark.parametrize("bitness", [32, 64])
def test_an_instruction_decodes_the_same_whatever_was_decoded_before(bitness):
    chance, experienced = random.Random(bitness), Decoder(bitness)
    opcodes = ["8b", "488b", "4889", "488d", "c6", "c7", "83", "ff", "d1", "6789"]
    opcodes += ["0f11", "f20fc2", "0f0f", "c5fb10", "c4e3794a", "62f17c4811"]
    operands = ["45", "85", "4424", "8424", "6c24", "05", "43", "83", "4465", "8465", "4498", "00", "c1"]
    for _ in range(3000):
        start = bytes.fromhex(chance.choice(opcodes) + chance.choice(operands))
        rest = bytes(chance.choices(b"\0\0\0\xff\xff\x08\x10\x80" + start, k=chance.randrange(12)))
        assert experienced.decode(start + rest, 1) == Decoder(bitness).decode(start + rest, 1), (start + rest).hex()


def words(text):
    return b"".join(int(word, 16).to_bytes(4, "little") for word in text.split())


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        pytest.param("48897df8", MachineStep(steps.STORE, bits("rdi rbp"), 0, -8, 8, True), id="mov [rbp-8], rdi"),
        pytest.param("8b442410", MachineStep(steps.LOAD, 0, bits("rax"), 16, 4), id="mov eax, [rsp+16]"),
        pytest.param("8345fc01", MachineStep(steps.UPDATE, bits("rbp"), 0, -4, 4, True), id="add [rbp-4], 1"),
        pytest.param("837dfc01", MachineStep(steps.LOAD, bits("rbp"), 0, -4, 4, True), id="cmp [rbp-4], 1"),
        pytest.param("0f110424", MachineStep(steps.STORE, bits("xmm0"), 0, 0, -16), id="movups [rsp], xmm0"),
        pytest.param("c5fb114c2408", MachineStep(steps.STORE, bits("xmm1"), 0, 8, -8), id="vmovsd [rsp+8], xmm1"),
        pytest.param("660f2f442408", MachineStep(steps.LOAD, bits("xmm0"), 0, 8, -8), id="comisd xmm0, [rsp+8]"),
        pytest.param("db7c2410", MachineStep(steps.STORE, 0, 0, 16, 0), id="fstp [rsp+16]"),
        pytest.param("488b04f7", MachineStep(steps.FETCH, bits("rdi rsi"), bits("rax")), id="mov rax, [rdi+rsi*8]"),
        pytest.param("488b04f510000000", MachineStep(steps.FETCH, bits("rsi"), bits("rax")), id="mov rax, [rsi*8+16]"),
        pytest.param("64488b042528000000", MachineStep(steps.FETCH, 0, bits("rax")), id="mov rax, fs:[40]"),
        pytest.param("8907", MachineStep(steps.ESCAPE, bits("rax rdi")), id="mov [rdi], eax"),
        pytest.param("8b0484", MachineStep(steps.ADDRESS, bits("rax"), bits("rax")), id="mov eax, [rsp+rax*4]"),
        pytest.param("488d7c2408", MachineStep(steps.ADDRESS, 0, bits("rdi")), id="lea rdi, [rsp+8]"),
        pytest.param("4889e5", MachineStep(steps.SET_FRAME, 0, bits("rbp")), id="mov rbp, rsp"),
        pytest.param("4883ec28", MachineStep(steps.ADJUST, offset=-40), id="sub rsp, 40"),
        pytest.param("4883c480", MachineStep(steps.ADJUST, offset=-128), id="add rsp, -128"),
        pytest.param("415c", MachineStep(steps.ADJUST, 0, bits("r12"), 8), id="pop r12"),
        pytest.param("ff75f8", MachineStep(steps.PASS, offset=-8), id="push [rbp-8]"),
        pytest.param("31c0", MachineStep(steps.COMPUTE, 0, bits("rax")), id="xor eax, eax"),
        pytest.param("0fbec1", MachineStep(steps.MOVE, bits("rcx"), bits("rax")), id="movsx eax, cl"),
        pytest.param("f7f9", MachineStep(steps.COMPUTE, bits("rax rcx rdx"), bits("rax rdx")), id="idiv ecx"),
        pytest.param("f20f2ac7", MachineStep(steps.COMPUTE, bits("rdi"), bits("xmm0")), id="cvtsi2sd xmm0, edi"),
        pytest.param("f348ab", MachineStep(steps.COMPUTE, bits("rax rcx rdi"), bits("rcx rdi")), id="rep stosq"),
        pytest.param(
            "62f17c4958c2", MachineStep(steps.COMPUTE, bits("xmm0 xmm2"), bits("xmm0")), id="vaddps zmm0{k1}, .."
        ),
        pytest.param("7405", MachineStep(steps.BRANCH, offset=7), id="je"),
        pytest.param("e910000000", MachineStep(steps.JUMP, offset=21), id="jmp"),
        pytest.param("3effe0", MachineStep(steps.DISPATCH, bits("rax")), id="notrack jmp rax"),
        pytest.param("ff5310", MachineStep(steps.CALL, bits("rbx")), id="call [rbx+16]"),
        pytest.param("f3c3", MachineStep(steps.RETURN), id="rep ret"),
        pytest.param("0f1f4000", MachineStep(steps.ALIGN), id="long nop"),
        pytest.param("cd29", MachineStep(steps.RUNTIME), id="int 0x29"),
        pytest.param("b8cccccccc", MachineStep(steps.FILL, 0, bits("rax")), id="mov eax, fill"),
        pytest.param("06", MachineStep(steps.TRAP), id="no instruction"),
    ],
)
def test_an_x86_64_instruction(code, expected):
    assert LINUX.decode(bytes.fromhex(code), 9) == ([0, len(code) // 2], [expected])


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        pytest.param("f90007e0", MachineStep(steps.STORE, 1, 0, 8, 8), id="str x0, [sp, 8]"),
        pytest.param("b85fc3a1", MachineStep(steps.LOAD, 1 << 29, 2, -4, 4, True), id="ldur w1, [x29, -4]"),
        pytest.param("fd0007e0", MachineStep(steps.STORE, 1 << 32, 0, 8, -8), id="str d0, [sp, 8]"),
        pytest.param("f9400020", MachineStep(steps.FETCH, 2, 1), id="ldr x0, [x1]"),
        pytest.param("a9be7bfd", MachineStep(steps.ADJUST, offset=-32), id="stp x29, x30, [sp, -32]!"),
        pytest.param("d10043ff", MachineStep(steps.ADJUST, offset=-16), id="sub sp, sp, 16"),
        pytest.param("910003fd", MachineStep(steps.SET_FRAME, 0, 1 << 29), id="mov x29, sp"),
        pytest.param("aa0103e0", MachineStep(steps.MOVE, 2, 1), id="mov x0, x1"),
        pytest.param("8b020020", MachineStep(steps.COMPUTE, 6, 1), id="add x0, x1, x2"),
        pytest.param("b4000040", MachineStep(steps.BRANCH, 1, 0, 8), id="cbz x0"),
        pytest.param("94000010", MachineStep(steps.CALL), id="bl"),
        pytest.param("d65f03c0", MachineStep(steps.RETURN), id="ret"),
    ],
)
def test_an_aarch64_instruction(word, expected):
    assert aarch64.PROCESSOR.decode(words(word), 9) == ([0, 4], [expected])


@pytest.mark.parametrize(
    ("processor", "code", "expected"),
    [
        # int add(int a, int b) { return a + b; }
        (LINUX, bytes.fromhex("554889e5 897dfc 8975f8 8b55fc 8b45f8 01d0 5dc3"), Looks.UNOPTIMIZED),
        (LINUX, bytes.fromhex("897c24fc 897424f8 8b5424fc 8b4424f8 01d0 c3"), Looks.UNOPTIMIZED),
        (LINUX, bytes.fromhex("8d0437 c3"), Looks.OPTIMIZED),
        (WINDOWS, bytes.fromhex("89542410 894c2408 8b442410 8b4c2408 03c8 8bc1 c3"), Looks.UNOPTIMIZED),
        (WINDOWS, bytes.fromhex("8d0411 c3"), Looks.OPTIMIZED),
        (X86, bytes.fromhex("8b442408 03442404 c3"), Looks.UNCLEAR),
        (
            aarch64.PROCESSOR,
            words("d10043ff b9000fe0 b9000be1 b9400fe1 b9400be0 0b000020 910043ff d65f03c0"),
            Looks.UNOPTIMIZED,
        ),
        (aarch64.PROCESSOR, words("0b010000 d65f03c0"), Looks.OPTIMIZED),
        # volatile int v = a; return v + a;
        (LINUX, bytes.fromhex("897c24fc 8b4424fc 01f8 c3"), Looks.WASTEFUL),
        # A tail call, MSVC's /RTC, and Go's stack check.
        (LINUX, bytes.fromhex("e900100000"), Looks.OPTIMIZED),
        (WINDOWS, bytes.fromhex("57 4883ec20 488bfc b908000000 b8cccccccc f3ab 4883c420 5f c3"), Looks.UNOPTIMIZED),
        (LINUX, bytes.fromhex("493b6610 7601 c3 c3"), Looks.RUNTIME),
        (LINUX, b"", Looks.UNCLEAR),
    ],
)
def test_a_function(processor, code, expected):
    assert judge(code, processor) == expected


# The root has "_", which has "a" and "b". "_a" is exported, and has "d".
TRIE = bytes.fromhex("00015f0005 000261000d620014 02001001640018 02002000 02003000")


@pytest.mark.parametrize("names", [NameTable.of(["ad", "b", "a"]), ExportTrie(TRIE)])
def test_names_are_matched_whole_or_from_their_start(names):
    assert [name in names for name in ("a", "ad", "b", "d", "add", "")] == [True, True, True, False, False, False]
    assert [names.starting_with(prefix) for prefix in ("a", "d", "")] == [["a", "ad"], [], ["a", "ad", "b"]]
