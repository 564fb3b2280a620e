#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    threadmend::fuzzing::matrix_message(input);
});
