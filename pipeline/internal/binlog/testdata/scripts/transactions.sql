CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, c INT, d INT, e INT, f INT, g INT, h INT, body TEXT)
BEGIN; INSERT INTO t VALUES (1,1,2,3,4,5,6,7,8,'one'), (2,1,2,3,4,5,6,7,8,'two'); INSERT INTO t VALUES (3,1,2,3,4,5,6,7,8,REPEAT('hay ', 15000)); COMMIT
SET binlog_row_image = 'MINIMAL'
UPDATE t SET h = 80, b = NULL WHERE id = 1
DELETE FROM t WHERE id = 3
SET binlog_row_image = 'NOBLOB'
UPDATE t SET a = 10
SET binlog_row_image = 'FULL'
XA START 0x00FF27, 'branch', 7; UPDATE t SET a = 11; XA END 0x00FF27, 'branch', 7; XA PREPARE 0x00FF27, 'branch', 7; XA COMMIT 0x00FF27, 'branch', 7
XA START 'one'; UPDATE t SET a = 12; XA END 'one'; XA COMMIT 'one' ONE PHASE
[8.4 9.6] SET gtid_next = 'AUTOMATIC:a_tag'; UPDATE t SET a = 13
[8.4 9.6] SET gtid_next = 'ffeeddcc-bbaa-9988-7766-554433221100:far:9000000000000000000'; UPDATE t SET a = 14; SET gtid_next = 'AUTOMATIC'
DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, n INT) PARTITION BY HASH (id) PARTITIONS 2
INSERT INTO t VALUES (1, 1), (2, 2)
UPDATE t SET id = id + 11
