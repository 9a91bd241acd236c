-- what: emoji in a TEXT declared as utf8 under an old_mode, never logged, in which that means utf8mb4
-- servers: mariadb
SET old_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, a TEXT) CHARSET utf8;
INSERT INTO t VALUES (1, 'é🍎');
