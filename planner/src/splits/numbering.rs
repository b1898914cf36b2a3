//! Numbers stored records across their files, so that a seed gives one order however they are split.

use plimsoll_common::{
    Result,
    calls::{CallMap, End, FrameHeader},
    file_list::FileList,
};
use plimsoll_storage::Storage;

pub(super) fn count_records(map: &mut CallMap, files: &FileList, storage: &Storage) -> Result<()> {
    if !map.chain.as_ref().is_some_and(|chain| matches!(chain.end, End::Scattered { .. })) {
        return Ok(());
    }
    let mut number = 0;
    for file in files.iter() {
        let (Some(dataset), Some(bytes @ 1..)) = (file.dataset, file.size) else { continue };
        map.first_numbers.push((dataset, number));
        number += FrameHeader::records_in_file(&*storage.open(&file)?, bytes)?;
    }
    Ok(())
}
