#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    threadmend::fuzzing::thread_name(input);
});
