SET sql_mode = ''
CREATE TABLE t (id INT PRIMARY KEY, c63 CHAR(63), c64 CHAR(64), c255 CHAR(255), v63 VARCHAR(63), v64 VARCHAR(64), z CHAR(0),
  t1 TINYTEXT, t2 TEXT, t3 MEDIUMTEXT, t4 LONGTEXT)
INSERT INTO t VALUES (1, REPEAT('🙂', 63), REPEAT('🙂', 64), REPEAT('🙂', 255), REPEAT('🙂', 63), REPEAT('🙂', 64), '', REPEAT('x', 255), 'é', REPEAT('m', 70000), 'l'),
  (2, 'pad  ', ' lead', 'tab\t', 'keep  ', 'nul\0in\r\n"q"\\', NULL, '', '', '', '')
DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, g POINT, a VARCHAR(10) CHARSET ucs2, b CHAR(6) CHARSET utf16, c CHAR(6) CHARSET utf16le,
  d CHAR(6) CHARSET utf32, e TEXT CHARSET utf16, f CHAR(6) CHARSET latin1, h VARCHAR(9) CHARSET gbk, i CHAR(4) CHARSET utf8)
INSERT INTO t VALUES (1, ST_GeomFromText('POINT(1 2)', 4326), 'Aж中', '𝄞x', '𝄞x', '🐢 y', 'plain', '€é', '仓库', 'ß'),
  (2, NULL, '', 'a†', 'a“', 'a†', '', 'plain', 'plain', ''), (3, NULL, 'z  ', 'Ā ', 'A ', 'Ā ', NULL, ' ', NULL, 'a ')
DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, a BINARY(6), b VARBINARY(300), c BINARY(255), d TINYBLOB, e BLOB, f MEDIUMBLOB, g LONGBLOB, h GEOMETRY NOT NULL)
INSERT INTO t VALUES (1, 0xA1B2C3D40000, 0xA1B20000, 0x01, 0xFFFE00, 0x00, 0xC328, '', ST_GeomFromText('LINESTRING(0 1,2.5 3)')),
  (2, 0x000000000000, '', '', '', '', '', 0x20, ST_GeomFromText('POINT(0 0)')), (3, 0x414220202020, 0x2020, NULL, NULL, NULL, NULL, NULL, ST_GeomFromText('POINT(1 1)'))
DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, e ENUM('x,y', 'it''s', ''), s SET('a', 'b', 'é') CHARSET latin1, u ENUM('ja', 'né') CHARSET utf16, blank SET('', 'a', 'b'))
INSERT INTO t VALUES (1, 1, 0, 1, 1), (2, 2, 7, 2, 3), (3, 3, 4, NULL, 7), (4, 'refused', 5, 1, 6)
DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, e ENUM({300 labels}), s64 SET({64 labels}), s33 SET({33 labels}), s17 SET({17 labels}))
INSERT INTO t VALUES (1, 300, 'l64', 'l33', 'l17'), (2, 256, 'l1,l32,l33,l63,l64', 'l1', ''), (3, 1, '', 'l1,l33', 'l9,l16')
[9.6] DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(4), a VARCHAR(9) CHARSET latin1, w VECTOR, b VARCHAR(9))
[9.6] INSERT INTO t VALUES (1, STRING_TO_VECTOR('[0.5,-2,3e10,0]'), 'où', NULL, '🧭'), (2, STRING_TO_VECTOR('[7]'), NULL, STRING_TO_VECTOR('[0.1,0.2]'), '')
