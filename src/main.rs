fn main() -> std::process::ExitCode {
    kubectl_warmpool::main()
}
