-- what: words that begin a clause, unquoted as the names of tables, columns and indexes
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE engine (id INT PRIMARY KEY, period INT, comment TEXT, charset CHAR(2), first INT, after INT, type INT, algorithm INT, date DATE, KEY type (type), UNIQUE hash (first));
INSERT INTO engine VALUES (1, 2, 'c', 'ch', 3, 4, 5, 6, '2020-01-02');
ALTER TABLE engine ADD vector INT AFTER first, ADD checksum INT AFTER after, ADD invisible INT FIRST, DROP COLUMN period, MODIFY comment VARCHAR(9) COMMENT 'first' AFTER date;
UPDATE engine SET vector = 7, checksum = 8, invisible = 9;
ALTER TABLE engine ADD COLUMN period INT, ADD partitions INT, ADD storage INT, ADD sequence INT, ADD COLUMN columns INT, CHANGE type enum ENUM('a', 'b', 'c', 'd', '5'), DROP charset, DROP vector, ALTER algorithm SET DEFAULT 1;
UPDATE engine SET period = 1, partitions = 2, enum = 'b';
ALTER TABLE engine RENAME temporary;
ALTER TABLE temporary ADD text TEXT, ADD timestamp TIMESTAMP NULL, ADD json INT, ADD serial INT, ADD signed INT SIGNED, DROP INDEX hash;
UPDATE temporary SET text = 't', timestamp = '2020-01-02 03:04:05', signed = -1;
RENAME TABLE temporary TO wait;
CREATE TABLE view LIKE wait;
CREATE UNIQUE INDEX type2 USING BTREE ON view (json DESC) COMMENT 'using hash' ALGORITHM = DEFAULT LOCK = DEFAULT;
INSERT INTO view SELECT * FROM wait;
TRUNCATE wait;
CREATE TABLE 1e (1st INT PRIMARY KEY, 0x INT, b INT, x INT, n INT, _utf8x INT, a$ INT);
INSERT INTO 1e VALUES (1, 2, 3, 4, 5, 6, 7);
