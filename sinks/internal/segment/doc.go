// Package segment keeps records in local files: the file dump, the dump of missed
// records, and Kafka's fallback queue.
//
// A dump is a directory. Each database's files form a channel:
//
//	checkpoint.json       the head: what is committed. Replaced atomically
//	catalog-N.jsonl       changes to the list of segments and to the definitions
//	DATABASE/LINE.jsonl   a segment, named after its first line's number
//	DATABASE/LINE.idx     offsets to start reading that segment from
//
// Every file is JSON Lines with a checksum on each line. The invariants are:
//
//   - A byte is committed only if the head says so, directly or through the catalog.
//     Readers ignore all other bytes, and a writer truncates them at startup and
//     after a failure.
//   - Whatever a head names is synced, with its directory entry, before that head
//     is renamed into place. A file is removed only after a head that no longer
//     names it is synced.
//   - Committed bytes never change, so readers need no lock.
//   - The first head is written before any other file. Segments without a head
//     are therefore damage, never an interrupted start.
//
// An append-only head would save one sync per commit. But a torn last line would look
// the same as a corrupted one, so corruption would silently undo a commit.
//
// No file is held open between two reads or writes. Opening costs little compared with
// a sync, and this bounds the open files regardless of the number of databases.
package segment
