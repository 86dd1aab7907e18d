//! How files are read for an import, and what `init --from` drafts from them. No server is needed.

use std::io::Write;

use casework::config::YamlFile;
use casework::jobs::import::{ImportMap, Options, read_file};

use crate::support::*;

const PERMIT: &str = "
type: permit
version: 1
calendar: office
data:
  type: object
  additionalProperties: false
  properties:
    fee: {type: number}
    id: {type: integer}
    seen: {type: string, format: date}
    street: {type: string}
    source: {type: string}
access: {all: [officer]}
create: {roles: [officer], to: open}
states: {open: {}, checked: {}, closed: {final: true}}
actions:
  check: {title: Check the papers, from: [open], roles: [officer], to: checked}
  phone: {from: any, roles: [officer], set: {source: phone}}
  close: {from: any, roles: [officer], to: closed}
";

/// Each line's row, or its number and its error as text.
fn read(file: impl AsRef<[u8]>, map: &str) -> Result<Vec<Value>, String> {
    let mut temporary = tempfile::tempfile().unwrap();
    temporary.write_all(file.as_ref()).unwrap();
    let map = ImportMap::from_file(YamlFile::new("import.yaml", map))
        .map_err(|mistakes| mistakes.to_string())?;
    let mut lines = Vec::new();
    read_file(
        temporary,
        &map,
        &Options::default(),
        &case_type(PERMIT).unwrap(),
        "default",
        &mut |line| {
            lines.push(line.row.map_or_else(
                |error| json!(format!("{}: {error}", line.number)),
                |row| json!(row),
            ));
            Ok(())
        },
    )?;
    Ok(lines)
}

/// Checks what a column of these cells is read as. An expected text that starts with `!` is part of an error.
#[track_caller]
fn assert_column(field: &str, cells: &[&str], expected: Value) {
    let rows = cells
        .iter()
        .enumerate()
        .map(|(index, cell)| format!("P-{index};open;{cell}\n"));
    let lines = read(
        format!("number;state;{field}\n{}", rows.collect::<String>()),
        "{}",
    )
    .unwrap();
    assert_eq!(lines.len(), expected.as_array().unwrap().len());
    for (line, expected) in lines.iter().zip(expected.as_array().unwrap()) {
        match expected.as_str().and_then(|text| text.strip_prefix('!')) {
            Some(part) => assert!(
                line.as_str().is_some_and(|error| error.contains(part)),
                "{cells:?}: {line}"
            ),
            None => assert_eq!(&line["data"][field], expected, "{cells:?}: {line}"),
        }
    }
}

#[test]
fn a_column_of_numbers_is_read_by_one_convention_or_refused() {
    assert_column(
        "fee",
        &["1.234,50", "12,50", "1.250", "2,125"],
        json!([1234.5, 12.5, 1250, 2.125]),
    );
    assert_column(
        "fee",
        &[
            "$525.00", "($1,250)", "-$3", "1 234.5", "1,23,456", "1.5e-7",
        ],
        json!([525, -1250, -3, 1234.5, 123456, 1.5e-7]),
    );
    assert_column(
        "fee",
        &["12,- kr", "1.200,-- kr", "12,50- kr"],
        json!([12, 1200, -12.5]),
    );
    assert_column("fee", &["1.250", "7e0"], json!(["!decimal=comma", 7]));
    assert_column("fee", &["1.5", "2,5", "3"], json!(["!both", "!both", 3]));
    assert_column("fee", &["$5", "5 €"], json!(["!currency", "!currency"]));
    assert_column(
        "fee",
        &["1 2", "5%", "--5"],
        json!(["!not a number", "!not a number", "!not a number"]),
    );
    assert_column(
        "id",
        &["89310410106543789301", "8.93104E+19", "007"],
        json!(["!more digits", "!dropped", 7]),
    );
    let in_commas = read(
        "number,state,fee\nM-1,open,\"12,50\"\nM-2,open,1.250\n",
        "{}",
    )
    .unwrap();
    assert_eq!(in_commas[1]["data"]["fee"], 1250);
}

#[test]
fn a_column_of_dates_is_read_in_one_order_or_refused() {
    let day = "2005-03-23";
    for written in [
        "2005-03-23 00:00:00+01:00",
        "2005-03-23T00:00:00Z",
        "2005-03-22T23:00:00Z",
        "3/23/2005 12:00:00 AM",
        "23-Mar-2005",
        "20050323",
        "2005/03/23 00:00:00+00",
        "Wednesday, March 23, 2005",
    ] {
        assert_column("seen", &[written], json!([day]));
    }
    assert_column(
        "seen",
        &["01/02/2005", "03/23/2005"],
        json!(["2005-01-02", day]),
    );
    assert_column(
        "seen",
        &["01/02/2005", "23/03/2005"],
        json!(["2005-02-01", day]),
    );
    assert_column(
        "seen",
        &["01/02/2005", "01.02.2005"],
        json!(["!dates=dmy", "2005-02-01"]),
    );
    assert_column(
        "seen",
        &["23/03/2005", "03/23/2005"],
        json!(["!month first", "!month first"]),
    );
    assert_column(
        "seen",
        &["3/23/05", "2005-03-23T15:00:00Z"],
        json!(["!four-digit", "!unclear"]),
    );
}

#[test]
fn a_mistake_that_spoils_the_file_names_its_cause() {
    for (file, map, says) in [
        (
            "number,state,ward,stret\nP-5,open,3,East\n",
            "{}",
            "`ward`, `stret` (did you mean `street`?)",
        ),
        (
            "number,street\n77,STATE\n",
            "{}",
            "no column holds the `state`",
        ),
        ("Permit no,Where\n77,STATE\n", "{}", "`Permit no`, `Where`"),
        (
            "number,state,street\nP-1,open,\"Main\nP-2,open,High\n",
            "{}",
            "row 2 opens a quote",
        ),
        (
            "number,state,fee,Fee\nP-1,open,1,2\n",
            "{}",
            "both fill `data.fee`",
        ),
        (
            "[{\"number\": \"P-1\", \"state\": \"open\"},",
            "{}",
            "broken after its item 1",
        ),
        (
            "number,Status\nP-1,open\n",
            "columns: {Statsu: state}",
            "did you mean `Status`?",
        ),
        (
            "number,Status\nP-1,open\n",
            "columns: {Status: stat}",
            "did you mean `state`?",
        ),
        (
            "number,Status\nP-1,open\n",
            "colums: {}",
            "did you mean `columns`?",
        ),
        (
            "number,state\nP-1,open\n",
            "values: {state: {Done: close}}",
            "did you mean `closed`?",
        ),
        (
            "number,state\nP-1,open\n",
            "values: {data.fee: {free: 0}}",
            "no column fills `data.fee`",
        ),
        (
            "number,state\nP-1,open\n",
            "ignore: [ward]",
            "no column `ward`",
        ),
    ] {
        let refusal = read(file, map).unwrap_err();
        assert!(refusal.contains(says), "{file}: {refusal}");
    }
}

#[test]
fn errors_name_the_line_of_their_row_and_both_rows_of_one_number_fail() {
    for ending in ["\n", "\r\n"] {
        let file =
            "Permits\n\nnumber,state,street\nR-1,open,\"two\nlines\"\n\nR-2,open,a,b\nR-1,closed,"
                .replace('\n', ending);
        let errors = json!(read(file, "{}").unwrap()).to_string();
        for says in [
            "\"4: row 8 has the same",
            "\"7: its cell 4",
            "\"8: row 4 has the same",
        ] {
            assert!(errors.contains(says), "{errors}");
        }
    }
}

/// A workbook with these rows of cells on its one sheet. Style 1 is a date.
fn workbook(rows: &[&[&str]]) -> Vec<u8> {
    let cell = |cell: &&str| match cell.split_once(':') {
        Some(("number", value)) => format!("<c><v>{value}</v></c>"),
        Some(("date", value)) => format!("<c s=\"1\"><v>{value}</v></c>"),
        _ => format!("<c t=\"inlineStr\"><is><t>{cell}</t></is></c>"),
    };
    let rows = rows
        .iter()
        .map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>()));
    let relationship = |kind: &str, target: &str| {
        let kind =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(
            r#"<Relationships><Relationship Id="one" Type="{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [
        (
            "_rels/.rels",
            relationship("officeDocument", "xl/workbook.xml"),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            relationship("worksheet", "worksheets/sheet1.xml"),
        ),
        (
            "xl/workbook.xml",
            r#"<workbook><sheets><sheet name="Permits" r:id="one"/></sheets></workbook>"#.into(),
        ),
        (
            "xl/styles.xml",
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#
                .into(),
        ),
        (
            "xl/worksheets/sheet1.xml",
            format!(
                "<worksheet><sheetData>{}</sheetData></worksheet>",
                rows.collect::<String>()
            ),
        ),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn one_map_reads_the_same_row_from_every_format() {
    let map = r#"
columns: {Permit no: number, Status: state, "Fee ($)": data.fee}
ignore: rest
values: {state: {Issued - final: closed}}
set: {data.source: old register, data.street: "${row.House} ${row['Road name']}"}
"#;
    let header = [
        "Permit no",
        "Status",
        "Fee ($)",
        "Seen",
        "House",
        "Road name",
        "Ward",
    ];
    let object = json!({"Permit no": 77, "Status": "ISSUED - FINAL", "Fee ($)": "1.25", "Seen": "2027-01-04T00:00:00.000", "House": 5, "Road name": "Zoë", "Ward": {}});
    let csv = format!(
        "Register,2027\n{}\n77,Issued - final,$1.25,4 Jan 2027,5,Zoë,3",
        header.join(",")
    );
    let files = [
        (csv.clone().into_bytes(), ""),
        (
            csv.chars().map(|c| c as u8).collect(),
            "encoding: windows-1252",
        ),
        (format!("{object}\n").into_bytes(), ""),
        (format!("{:#}", json!([object])).into_bytes(), ""),
        (
            workbook(&[
                &["Register"],
                &header,
                &[
                    "number:77",
                    "Issued - final",
                    "number:1.25",
                    "date:46391",
                    "number:5",
                    "Zoë",
                    "3",
                ],
            ]),
            "sheet: Permits",
        ),
    ];
    for (file, more) in files {
        let lines = read(file, &format!("{map}{more}")).unwrap();
        let data =
            json!({"fee": 1.25, "seen": "2027-01-04", "source": "old register", "street": "5 Zoë"});
        assert_eq!(
            json!([
                lines.len(),
                lines[0]["number"],
                lines[0]["imported"]["state"],
                lines[0]["data"]
            ]),
            json!([1, "77", "closed", data]),
            "{lines:?}"
        );
    }
    let long_id = workbook(&[
        &["number", "state", "street"],
        &["P-1", "open", "number:8.9310410106543792E+19"],
    ]);
    assert!(
        read(long_id, "{}").unwrap()[0]
            .as_str()
            .unwrap()
            .contains("only 15 digits")
    );
}

const LOG: &str = "Case,Activity,Timestamp,Resource,fee
1,close,2026-03-04 09:00,bo,
2,Check the papers,2026-03-02 09:00,ann,5
1,Check the papers,2026-03-01 09:00,ann,5
1,phone,2026-03-02 09:00,bo,7
";

#[test]
fn an_event_log_in_any_order_gives_each_case_its_history() {
    let map = "columns: {Case: number}\nevents: {at: Timestamp, action: Activity, actor: Resource}";
    let lines = read(
        format!("{LOG}3,close,2026-03-01 09:00,bo,\n3,dance,2026-03-02 09:00,bo,\n"),
        map,
    )
    .unwrap();
    let history = &lines[0]["imported"]["history"];
    assert_eq!(each(history, "action"), json!(["check", "phone", "close"]));
    assert_eq!(each(history, "to"), json!(["checked", null, "closed"]));
    assert_eq!(each(history, "actor"), json!(["ann", "bo", "bo"]));
    assert_eq!(
        json!([
            lines[0]["created_at"],
            lines[0]["data"],
            lines[1]["imported"]["state"]
        ]),
        json!(["2026-03-01T08:00:00Z", {"fee": 7}, "checked"])
    );
    assert!(
        lines[2]
            .as_str()
            .unwrap()
            .starts_with("7: its action is no action"),
        "{lines:?}"
    );

    let blank = read(format!("{LOG}1,,2026-03-05 09:00,bo,\n"), map).unwrap();
    assert!(
        blank[0]
            .as_str()
            .unwrap()
            .starts_with("6: its event has no action")
    );

    let newest_first = "number,state,updatedAt\nR-1,closed,2026-04-01\nR-1,checked,2026-04-01\nR-1,open,2026-03-01\n";
    let lines = read(newest_first, "events: {at: updatedAt}").unwrap();
    assert_eq!(
        each(&lines[0]["imported"]["history"], "to"),
        json!(["open", "checked", "closed"])
    );
}

/// What `init --from` printed, and the case type that it drafted.
fn draft(file: &str) -> (String, Value) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("Old cases.csv"), file).unwrap();
    let run = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_casework"));
        let output = command
            .args(arguments)
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let printed = run(&["init", "--from", "Old cases.csv"]);
    run(&["check", "--strict"]);
    run(&["test"]);
    let trial = if file.contains("\nTotal,") {
        "1 of 3 cases could not be imported"
    } else {
        "cases could be imported"
    };
    assert!(
        printed.contains(trial) && printed.contains("cases.csv' --map import.yaml"),
        "{printed}"
    );
    (
        printed,
        YamlFile::read(&folder.path().join("case-types/old_cases.yaml"))
            .unwrap()
            .parse()
            .unwrap(),
    )
}

#[test]
fn a_draft_from_an_export_has_its_fields_and_states_and_takes_all_of_its_rows() {
    let (printed, drafted) = draft(
        "Permits of 2026\n,Permit #,City,State,Status,Received,Fee ($),Zip,Paid,Expires,Größe,Größe
0,B/1,Salem,OR,Issued,03/23/2026,$525.50,01970,Y,01/02/2029,NULL,a
1,B/2,Salem,MA,closed,01/02/2026,\"$1,000\",97301,N,,3,\"\"\"b\"\"\"
2,B/3,Salem,OR,,01/05/2026,,97301,N,,4,c
3,B/4,Salem,OR,CLOSED,01/05/2026,,97301,N,,4,d",
    );
    for says in [
        "`Permit #` tells the cases apart",
        "`Status` is the state",
        "`Received` is when the case was created",
    ] {
        assert!(printed.contains(says), "{printed}");
    }
    let fields = drafted["data"]["properties"].as_object().unwrap();
    let types: Value = fields
        .iter()
        .map(|(name, field)| (name, field.get("format").unwrap_or(&field["type"]).clone()))
        .collect();
    let expected = json!({
        "column1": "integer", "city": "string", "state": "string", "fee": "number", "zip": "string", "paid": "boolean",
        "expires": "date", "grosse": "integer", "grosse2": "string",
    });
    assert_eq!(types, expected);
    assert_eq!(
        drafted["states"],
        json!({"issued": {"title": "Issued"}, "closed": {"title": "closed", "final": true}, "unknown": {}})
    );
    assert!(
        draft("Name,Colour\nAnn,red\nAnn,red\n")
            .0
            .contains("No column tells the cases apart")
    );
}

#[test]
fn a_draft_from_an_event_log_has_the_actions_that_it_shows() {
    let (printed, drafted) = draft(LOG);
    assert!(
        printed.contains("4 rows are the events of 2 cases"),
        "{printed}"
    );
    let from: Value = drafted["actions"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, action)| (name, action["from"].clone()))
        .collect();
    assert_eq!(
        from,
        json!({"check_the_papers": ["start"], "phone": ["check_the_papers"], "close": ["phone"]})
    );
    assert_eq!(drafted["states"]["close"]["final"], true);
}

#[test]
fn a_stray_quote_or_separator_fails_its_row() {
    for (rows, says) in [
        (
            "Q-1,open,\"Al\nQ-2,open,Cy\nQ-3,open,\"Di\"",
            "2: it opens a quote",
        ),
        ("Q-1,open,a\nQ-2,open,Jr,", "3: it has 4 cells"),
    ] {
        let lines = json!(read(format!("number,state,street\n{rows}"), "{}").unwrap());
        assert!(lines.to_string().contains(says), "{lines}");
    }
    let closed_alike = read(
        "number,state,street\nQ-1,open,a,\nQ-2,open,\"b\nc, d\",",
        "{}",
    )
    .unwrap();
    assert!(
        closed_alike.iter().all(Value::is_object),
        "{closed_alike:?}"
    );
}

#[test]
fn a_row_that_could_be_misread_fails_with_its_cause() {
    let log = "{columns: {Case: number}, events: {at: When, action: What}}";
    for (file, map, cause) in [
        (
            "number,state,street,source\nP-1,open,phone\n",
            "{}",
            "it has 3 cells, and the header has 4",
        ),
        (
            "reference,street,fee\nTotal:,,12\n",
            "{set: {state: open}}",
            "a row of totals",
        ),
        (
            "Case,When,What\nL-2,2026-01-01,check\nl-2,2026-01-02,close\n",
            log,
            "other letter case",
        ),
    ] {
        let lines = read(file, map).unwrap();
        assert_eq!(lines.len(), 1, "{file}");
        assert!(
            lines[0].as_str().is_some_and(|error| error.contains(cause)),
            "{}",
            lines[0]
        );
    }
}

#[test]
fn a_draft_keeps_codes_apart_and_takes_no_row_of_totals_for_a_case() {
    let (said, case_type) = draft("Permit no,Section,Fee\nP-1,4.1,10\nP-2,4.10,20\nTotal,,30\n");
    assert_eq!(case_type["data"]["properties"]["section"]["type"], "string");
    assert!(said.contains("`Permit no` tells the cases apart"), "{said}");
    assert!(said.contains("row 4: it is a row of totals"), "{said}");
}
