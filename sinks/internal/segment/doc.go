// Package segment keeps records in local files: the file dump, the dump of
// missed records, and Kafka's fallback queue.
//
// A dump is a folder:
//
//	checkpoint.json       the head: what is committed. Replaced atomically
//	catalog-N.jsonl       changes to the list of segments and to the definitions
//	DATABASE/LINE.jsonl   a segment, named after its first line's number
//	DATABASE/LINE.idx     places to start reading that segment from
//
// Every file is JSON Lines with a checksum on each line. The invariants are:
//
//   - A byte exists only if the head says so, directly or through the catalog.
//     Readers look at no other, and a writer that starts or has failed cuts all
//     others away.
//   - Whatever a head names is synced, with its folder entry, before that head
//     is renamed into place. A file is removed only after a head that no longer
//     names it is synced.
//   - Committed bytes never change, so readers need no lock.
//   - The first head is written before any other file. Segments without a head
//     are therefore damage, never an interrupted start.
//
// An append-only head would save one sync a commit, but its torn last line could
// not be told from a rotten one, and rot would silently undo a commit.
//
// No file is held open between two reads or writes. Opening costs little beside
// a sync, and it bounds open files whatever the number of databases.
package segment
