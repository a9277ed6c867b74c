fn main() -> std::process::ExitCode {
    doorstep::plugin::main()
}
