-- what: attributes that SHOW CREATE TABLE prints in comments, with escapes or in forms that no client writes
-- servers: 8.0 8.4 9.6
CREATE TABLE t (
  id INT PRIMARY KEY COMMENT 'it''s \\ */ ; ''' STORAGE MEMORY COLUMN_FORMAT FIXED,
  a VARCHAR(20) DEFAULT (CONCAT('it''s', '\\', '")')) CONSTRAINT odd CHECK (a <> '(''') NOT ENFORCED,
  b VARBINARY(9) DEFAULT 0xFF005C27, c BIT(9) DEFAULT b'101', d DECIMAL(4,2) DEFAULT - .5, e CHAR(4) DEFAULT 'a' "b",
  doc JSON DEFAULT (JSON_OBJECT('tags', JSON_ARRAY(1, 2), 'names', JSON_ARRAY('x'))),
  g TEXT AS (doc->>'$."it''s"') VIRTUAL INVISIBLE, p POINT SRID 4326 DEFAULT (ST_SRID(POINT(1, 2), 4326)) NOT NULL,
  body TEXT SECONDARY_ENGINE_ATTRIBUTE '{"a":1}' NOT SECONDARY,
  KEY tags ((CAST(doc->'$.tags' AS UNSIGNED ARRAY))), KEY names (id, (CAST(doc->'$.names' AS CHAR(9) ARRAY))), KEY ((LOWER(a)) DESC) INVISIBLE,
  FULLTEXT (body) WITH PARSER ngram, SPATIAL KEY (p), CHECK (id > 0 OR a LIKE '%\\'))
  COMMENT 'AS SELECT' STATS_SAMPLE_PAGES 5 TABLESPACE innodb_file_per_table AUTOEXTEND_SIZE 4M;
INSERT INTO t (id) VALUES (1), (2);
ALTER TABLE t ADD last INT UNSIGNED DEFAULT 4000000000, ALTER CHECK odd ENFORCED, ALTER INDEX tags INVISIBLE;
UPDATE t SET doc = '{"tags": [7], "names": [], "it''s": "é"}', body = 'text' WHERE id = 1;
CREATE TABLE copied (KEY ((id + 1))) AS SELECT id, a, b, c, d, e, doc, NULL AS nothing, 1e0 AS `it's`, '' AS empty_text, id + 1, NOW(3) + 0 AS moment FROM t;
UPDATE copied SET e = 'z';
SET sql_generate_invisible_primary_key = ON;
CREATE TABLE grown (a INT NOT NULL) SELECT 1 AS a, 'é' AS b;
CREATE TABLE twin LIKE grown;
SET sql_generate_invisible_primary_key = OFF;
ALTER TABLE twin DROP PRIMARY KEY, DROP my_row_id, ADD id INT AUTO_INCREMENT PRIMARY KEY FIRST;
INSERT INTO twin (a, b) SELECT a, b FROM grown;
