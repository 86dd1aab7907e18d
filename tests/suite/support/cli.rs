//! Runs the commands that need no server.

use std::path::Path;

/// Whether it succeeded, and all that it printed.
pub fn run(folder: &Path, line: &str) -> (bool, String) {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_casework"))
        .args(line.split(' '))
        .current_dir(folder)
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// A folder with these files, by their paths.
pub fn project(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

pub fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old}");
    text.replacen(old, new, 1)
}
