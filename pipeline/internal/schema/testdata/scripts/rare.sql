-- Rare syntax and sessions. Each server refuses some of it.
CREATE TABLE nulls (a INT DEFAULT \N, b VARCHAR(3) DEFAULT \N NULL)
CREATE TABLE comments (a INT /*!99999 , b INT /* inner */ , c INT */, d INT /* 12345 plain */, e INT /* last */)
CREATE TABLE word (id INT PRIMARY KEY, text VARCHAR(9), kind VARCHAR(20) DEFAULT CHARSET(text))
ALTER TABLE word DROP CONSTRAINT PRIMARY KEY
CREATE TABLE no_sequence (a INT) SEQUENCE=0
CREATE SEQUENCE counter
ALTER TABLE counter SEQUENCE=0
CREATE TABLE named_like_vendors (clustering INT, columnar INT, KEY clustering (clustering), UNIQUE columnar (columnar))
SET sql_quote_show_create = 0
CREATE TABLE bare (KEY (`1e3`)) SELECT 1 AS `1e3`, 2 AS `0x1`, 3 AS `1e3a`, 4 AS `0b1`
SET sql_quote_show_create = 1
-- MySQL 8 sizes these by what they were.
CREATE TABLE resized (a BIT(9), b VARCHAR(300) CHARSET utf8mb4, c TEXT, d LONGTEXT, e TINYBLOB, f INT)
ALTER TABLE resized MODIFY a TEXT, MODIFY b BLOB, MODIFY c TINYTEXT, MODIFY d TEXT, CHANGE e g TEXT, MODIFY f LONGTEXT, CONVERT TO CHARACTER SET utf8mb4
-- MariaDB sorts the keys again when the one that stands in for the primary key cannot any more.
CREATE TABLE stand_in (a INT NOT NULL UNIQUE, c INT UNIQUE)
ALTER TABLE stand_in MODIFY a INT, MODIFY c INT NOT NULL
ALTER TABLE stand_in MODIFY a INT NOT NULL
CREATE TABLE overridden (a VARCHAR(3))
SET character_set_database = gbk
ALTER TABLE overridden CONVERT TO CHARACTER SET DEFAULT
CREATE TABLE not_overridden (a VARCHAR(3))
CREATE VIEW seen AS SELECT 1 AS a
DROP VIEW IF EXISTS seen
