-- binlog.000001 is from MariaDB 11.8, which ran this twice: in database image_full with
-- binlog_row_image=FULL, and in database image_nodup with binlog_row_image=FULL_NODUP.
SET timestamp = 1700000000;
CREATE TABLE t (
  id INT PRIMARY KEY, note TEXT, price DECIMAL(8,2) DEFAULT 1.5, secret VARCHAR(20), doc JSON,
  twice INT AS (id * 2) VIRTUAL, size INT AS (LENGTH(note)) STORED,
  changed TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP
);
CREATE TABLE keyless (a INT, b VARCHAR(10) CHARACTER SET latin1);
CREATE TABLE versioned (id INT PRIMARY KEY, a INT, b INT) WITH SYSTEM VERSIONING;
INSERT INTO t (id, note, secret, doc) VALUES (1, 'one', 'hunter2', '{"a": 1}'), (2, NULL, NULL, NULL);
INSERT INTO keyless VALUES (1, 'é'), (2, NULL);
INSERT INTO versioned VALUES (1, 1, 1);
SET timestamp = 1700000100;
UPDATE t SET price = price + 1;
UPDATE t SET note = 'longer', doc = NULL WHERE id = 1;
UPDATE t SET id = 3 WHERE id = 1;
INSERT INTO t (id) VALUES (2) ON DUPLICATE KEY UPDATE note = 'again';
REPLACE INTO t (id, note) VALUES (3, 'replaced');
UPDATE keyless SET a = a + 10;
UPDATE versioned SET a = 2;
SET timestamp = 1700000200;
DELETE FROM t WHERE id = 2;
DELETE FROM versioned;
