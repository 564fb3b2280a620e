#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    threadmend::fuzzing::discord_message(input);
});
