use plimsoll::{Session, SessionOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    plimsoll::init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, output] = &arguments[..] else {
        return Err("usage: word_count INPUT OUTPUT_FOLDER".into());
    };
    Session::new(SessionOptions::default())?
        .read_lines(input)
        .flat_map(|line| line.split_whitespace().map(String::from).collect::<Vec<_>>())
        .count_each()
        .write_lines(output)?;
    Ok(())
}
