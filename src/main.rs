/// Reading a thread is mostly small allocations on several threads, which this does faster than libc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    threadmend::main()
}
