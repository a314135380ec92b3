//! Reads a file, and says what it found and how long that took.
//!
//!     cargo run --release -p nmf-io --example read -- FILE [--var NAME] [--print] [--save OUT.npy]

use std::time::Instant;

use nmf_io::{Order, ReadOptions};

fn main() -> std::process::ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = arguments
        .first()
        .ok_or("give a file".to_owned())
        .and_then(|path| run(path, &arguments[1..]).map_err(|error| error.to_string()));
    u8::from(outcome.inspect_err(|message| eprintln!("{message}")).is_err()).into()
}

fn run(path: &str, flags: &[String]) -> nmf_io::Result<()> {
    let flag = |name: &str| flags.iter().position(|flag| flag == name);
    let value = |name: &str| flags.get(flag(name)? + 1).cloned();
    let started = Instant::now();
    let matrix =
        nmf_io::read(path, &ReadOptions { variable: value("--var"), ..Default::default() })?;
    // A mapped file is read only as it is touched.
    if matrix.as_sparse().is_none() {
        matrix.data::<f64>().and_then(|data| data.compute_statistics()).ok();
    }
    let seconds = started.elapsed().as_secs_f64();
    println!("{matrix}");
    if flag("--print").is_some() {
        println!("{:?}\n{:?}", matrix.samples.labels, matrix.features.labels);
        println!("{}", matrix.to_columns::<f64>().transpose());
    } else {
        println!("{}\n{seconds} s", matrix.account.join("\n"));
    }
    match value("--save") {
        Some(out) => nmf_io::npy::write(
            out,
            &matrix.shape(),
            Order::RowMajor,
            matrix.to_columns::<f64>().as_slice(),
        ),
        None => Ok(()),
    }
}
