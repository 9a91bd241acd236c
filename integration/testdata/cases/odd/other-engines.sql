-- what: CSV and MERGE tables, and tables that change their engine
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE sheet (id INT NOT NULL, a VARCHAR(9) NOT NULL, b BIT(3) NOT NULL, c ENUM('x', 'y') NOT NULL) ENGINE=CSV;
INSERT INTO sheet VALUES (1, 'a,"b"', 5, 'y'), (2, '', 0, 'x');
UPDATE sheet SET a = 'c' WHERE id = 2;
ALTER TABLE sheet ENGINE=MyISAM, MODIFY b BIT(11), ADD d BIT(2), ADD e BIT(63), ADD f CHAR(3), ADD PRIMARY KEY (id), ROW_FORMAT=FIXED;
UPDATE sheet SET b = 1029, d = 2, e = 1 << 62 | 1, f = 'f ';
ALTER TABLE sheet ENGINE MEMORY;
UPDATE sheet SET b = b + 1, d = NULL;
ALTER TABLE sheet ENGINE = 'InnoDB' ROW_FORMAT COMPRESSED KEY_BLOCK_SIZE 4, DEFAULT CHARACTER SET 'binary', ADD g CHAR(3), ADD h TEXT, ADD i ENUM('q', 'r');
UPDATE sheet SET g = 'g', h = 'h', i = 'r';
CREATE TABLE part (id INT) ENGINE=MyISAM;
CREATE TABLE merged (id INT) ENGINE=MERGE UNION=(part) INSERT_METHOD=LAST;
ALTER TABLE merged UNION=() INSERT_METHOD NO;
