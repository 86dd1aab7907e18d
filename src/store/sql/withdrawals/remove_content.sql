-- For the withdrawal in the entry $2 of the case $1: blanks its note, with the input that a `tell` has made it from,
-- and makes its document and every packet that
-- holds the case expire. Returns those blobs, whose bytes no one can read any more.
with done as (
    delete from withdrawals where case_id = $1 and sequence = $2 returning document, note
), blanked as (
    update history set entry = (entry::jsonb #- '{content,note}' #- '{content,input}')::json
    where case_id = $1 and sequence = (select note from done)
)
update blobs set expires_at = least(expires_at, now())
where id = any(array(
    select document from done
    union
    select blob from blob_chunks
    where exists (select from done) and cases is not null and cases && array[$1::uuid]
      and (select kind = 'packet' from jobs where id = blob)))
returning id
