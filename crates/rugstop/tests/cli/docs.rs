//! What the docs say of the repository.

use std::path::Path;

#[test]
fn each_test_in_the_threat_table_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = std::fs::read_to_string(root.join("SECURITY.md")).unwrap();
    let rows =
        page.lines().skip_while(|line| !line.starts_with("| Attack")).skip(2).take_while(|line| !line.is_empty());
    let checked = rows.inspect(|row| {
        let [_, name, _, file, ..] = row.rsplit('`').collect::<Vec<_>>()[..] else { panic!("no test in {row}") };
        let folder = if file.starts_with("real/") { "tests" } else { "crates/rugstop/tests" };
        assert!(std::fs::read_to_string(root.join(folder).join(file)).unwrap().contains(&format!(" {name}")), "{row}");
    });
    assert_ne!(checked.count(), 0);
}
