fn main() -> std::process::ExitCode {
    tfrepro::cli::main()
}
