//! Reads an uploaded file into rows, and stores them in chunks for the job.

use std::fs::File;

use tokio::sync::mpsc;

use super::{Import, ImportMap, Options, read_file};
use crate::case::Refusal;
use crate::definition::CaseType;
use crate::engine::{Engine, Failure};
use crate::expr::json::to_text;
use crate::names::Tenant;

const ROWS_IN_A_CHUNK: usize = 500;
const CHUNK_BYTES: usize = 1 << 20;

/// A mistake in one row is reported by the job. One that spoils the whole file, such as in its header, is refused here.
pub async fn prepare(
    engine: &Engine,
    tenant: Tenant,
    options: Options,
    map: ImportMap,
    file: File,
) -> Result<Import, Failure> {
    let case_type = engine
        .catalog
        .current(&options.type_name)
        .ok_or(Failure::NotFound("case type"))?;

    let rows = engine.session().open_blob(None).await?;
    let (chunks, mut to_store) = mpsc::channel(2);
    let mut import = Import {
        options,
        rows,
        count: 0,
        last_number: None,
    };
    let reading = tokio::task::spawn_blocking(move || {
        read_chunks(&mut import, &map, &case_type, &tenant, file, &chunks).map(|()| import)
    });
    let stored = async {
        let mut position = 0;
        while let Some(chunk) = to_store.recv().await {
            engine
                .session()
                .add_chunk(rows, position, chunk.as_bytes())
                .await?;
            position += 1;
        }
        let read = reading
            .await
            .unwrap_or_else(|_| Err("the file is damaged".into()));
        Ok(read.map_err(|mistake| Refusal::invalid("", mistake))?)
    };
    let result: Result<Import, Failure> = stored.await;
    if result.is_err() {
        engine.drop_unclaimed_blob(rows).await;
    }
    result
}

/// Sends each chunk as a JSON list of lines, and counts them in `import`.
fn read_chunks(
    import: &mut Import,
    map: &ImportMap,
    case_type: &CaseType,
    tenant: &str,
    file: File,
    chunks: &mpsc::Sender<String>,
) -> Result<(), String> {
    let send = |lines: &[String]| {
        chunks
            .blocking_send(format!("[{}]", lines.join(",")))
            .map_err(|error| error.to_string())
    };
    let prefix = case_type.prefix();
    let mut lines = Vec::new();
    let mut bytes = 0;
    read_file(file, map, &import.options, case_type, tenant, &mut |line| {
        let own_number = line.row.as_ref().ok().and_then(|row| row.count_in(&prefix));
        import.last_number = import.last_number.max(own_number);
        import.count += 1;
        let text = to_text(&line);
        bytes += text.len();
        lines.push(text);
        if lines.len() == ROWS_IN_A_CHUNK || bytes > CHUNK_BYTES {
            send(&lines)?;
            lines.clear();
            bytes = 0;
        }
        Ok(())
    })?;
    send(&lines)
}
