-- servers: mariadb
CREATE TABLE t (id INT PRIMARY KEY, u UUID, six INET6, four INET4, j JSON, l VARCHAR(9) CHARSET latin1)
INSERT INTO t VALUES (1, '11223344-5566-1788-99aa-bbccddeeff01', '2001:db8::7', '192.0.2.7', '{"a":  "é"}', 'é'),
  (2, '0a1b2c3d-4e5f-4a6b-8c7d-9e0f10000000', '2001:db8::', '192.0.2.0', NULL, NULL), (3, '00000000-0000-0000-0000-000000000000', '::', '0.0.0.0', '1', ''),
  (4, '01890a5d-ac96-774b-bcce-b302099a8000', '::ffff:192.0.2.1', '255.255.255.255', NULL, NULL)
INSERT INTO t (id, six) VALUES (5, '::1'), (6, '::1.2.3.4'), (7, '1:0:2:3:4:5:6:7'), (8, '1:0:0:2:0:0:3:4'), (9, '1:0:0:2:0:0:0:4'),
  (10, '1:2:3:4:5:6:7:8'), (11, '0:1:2:3:4:5:6:7'), (12, '1:2:3:4:5:6:7:0'), (13, '::ffff:0:0'), (14, '::fffe:1:2'), (15, '::1:0')
DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(1000) COMPRESSED, edge VARCHAR(255) COMPRESSED CHARSET latin1, x TEXT COMPRESSED,
  b BLOB COMPRESSED, vb VARBINARY(254) COMPRESSED, tail VARCHAR(9) CHARSET gbk)
INSERT INTO t VALUES (1, 'short', 'é', '', NULL, '', 'a'), (2, REPEAT('🗜z', 400), REPEAT('é', 255), REPEAT('text ', 2000), REPEAT(0x00FF, 500), REPEAT(0x00, 254), '仓')
SET column_compression_zlib_wrap = ON
INSERT INTO t VALUES (3, REPEAT('w', 900), '', REPEAT('wrapped ', 100), 0x00, 0x01, 'c')
UPDATE t SET tail = 'd'
DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, url TEXT, UNIQUE KEY (url))
INSERT INTO t VALUES (1, 'has a hidden hash'), (2, NULL)
SET binlog_alter_two_phase = ON
ALTER TABLE t ADD n INT
SET gtid_domain_id = 7, server_id = 70
INSERT INTO t VALUES (3, 'another domain', 1)
SET server_id = 69
DELETE FROM t
