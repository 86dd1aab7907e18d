fn main() {
    // Both folders are compiled into the binary, and cargo would not notice a new file in them.
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=examples");
}
