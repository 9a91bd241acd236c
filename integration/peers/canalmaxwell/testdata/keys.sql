-- what: a key of each type that can be one, for keys and partitions
-- servers: 5.7
CREATE TABLE by_text (V VARCHAR(30) PRIMARY KEY) CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO by_text VALUES (''), ('a'), ('ab'), ('abc'), ('polygenelubricants'), ('赵六'), ('😀'), ('q"\\\n\0/<'), (_utf8mb4 x'1F7F');
CREATE TABLE by_pair (id BIGINT UNSIGNED, v VARCHAR(9), note TEXT, PRIMARY KEY (v, id)) CHARSET=utf8mb4;
INSERT INTO by_pair VALUES (7, '7', NULL), (18446744073709551615, 'x', 'y');
UPDATE by_pair SET note = IF(note IS NULL, 'set', NULL);
DELETE FROM by_pair;
CREATE TABLE by_decimal (v DECIMAL(20,10) PRIMARY KEY);
INSERT INTO by_decimal VALUES (0), (12.5), (-0.00000012), (0.000001), (0.0000000003);
CREATE TABLE by_price (v DECIMAL(6,2) ZEROFILL PRIMARY KEY, id INT(5) ZEROFILL);
INSERT INTO by_price VALUES (12, 7), (12.5, NULL);
CREATE TABLE by_float (v FLOAT, id DOUBLE, PRIMARY KEY (v, id));
INSERT INTO by_float VALUES (0.1, 1e7), (-3, 0.00025);
CREATE TABLE by_binary (v BINARY(4), id VARBINARY(4), PRIMARY KEY (v, id));
INSERT INTO by_binary VALUES (x'01FF8002', x'00FE00'), (x'01FF0000', x'');
CREATE TABLE by_time (v TIMESTAMP(3) DEFAULT '2001-01-01', id DATETIME, day DATE, clock TIME(2), y YEAR, PRIMARY KEY (v, id, day, clock, y));
INSERT INTO by_time VALUES ('2024-03-09 20:05:00.250', '2024-03-09 08:05:00', '2024-02-29', '08:05:00.5', 2024);
CREATE TABLE by_member (v ENUM('a','b'), id SET('x','y','z'), b BIT(9), PRIMARY KEY (v, b));
INSERT INTO by_member VALUES ('b', 'x,z', 257), ('a', '', 0);
CREATE TABLE by_unique (id INT NOT NULL, v INT, UNIQUE (id));
INSERT INTO by_unique VALUES (1, NULL), (2, 3);
CREATE TABLE shapes (id INT PRIMARY KEY, g GEOMETRY, doc JSON);
INSERT INTO shapes VALUES (1, ST_GeomFromText('POINT(0.1 -123456789.123456789)'), '{"a": [1, 2.5, "x, y: \\" z"], "b": {}}'),
  (2, ST_GeomFromText('MULTIPOINT(1e21 1e-7, 0.30000000000000004 3)'), 'null');
ALTER DATABASE c_keys CHARACTER SET latin1;
CREATE INDEX v ON by_unique (v);
DROP INDEX v ON by_unique;
