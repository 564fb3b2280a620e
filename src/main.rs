fn main() -> std::process::ExitCode {
    threadmend::main()
}
