SET sql_mode = 'ANSI_QUOTES', character_set_client = latin1, auto_increment_increment = 2, lc_time_names = 'de_DE'
[8.0 8.4 9.6 mariadb] SET explicit_defaults_for_timestamp = ON
CREATE TABLE t (id INT PRIMARY KEY DEFAULT 1, n TIMESTAMP NULL)
CREATE VIEW v AS SELECT 1
SET binlog_row_image = 'MINIMAL'
INSERT INTO t VALUES ()
