-- what: CREATE TABLE ... SELECT as the server rewrites it, under the session's quoting, modes and character set
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE origin (id INT PRIMARY KEY, é VARCHAR(5) CHARSET koi8r, e ENUM('я', 'a\\b', 'c''d') CHARSET utf8mb4, t TIMESTAMP NULL, u TEXT CHARSET utf16, r REAL);
INSERT INTO origin VALUES (1, 'я', 'я', NULL, 'ю', 0.1), (2, 'a', 'a\\b', '2020-01-01', '', 1), (3, 'b', 'c''d', NULL, NULL, NULL);
SET sql_mode = 'NO_BACKSLASH_ESCAPES';
CREATE TABLE no_escapes SELECT * FROM origin;
SET sql_mode = 'ANSI';
/*!80000 CREATE TABLE ansi SELECT * FROM origin */ /*M! CREATE TABLE ansi SELECT * FROM origin */;
SET sql_mode = '', sql_quote_show_create = 0, character_set_client = latin1;
CREATE TABLE unquoted SELECT * FROM origin;
SET sql_quote_show_create = 1;
CREATE TABLE like_a_dump ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 SELECT * FROM origin;
SET character_set_client = utf8mb4, explicit_defaults_for_timestamp = 0;
CREATE TABLE stamped (made TIMESTAMP, UNIQUE (made)) COLLATE cp1251_bin SELECT id, t, 'я' AS a FROM origin WHERE id = 1;
CREATE TABLE IF NOT EXISTS stamped SELECT 1 AS id;
