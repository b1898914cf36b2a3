//! The `plimsoll` command.

fn main() -> std::process::ExitCode {
    plimsoll::init();
    plimsoll::command_line()
}
