-- servers: 8.0 8.4 9.6
SET binlog_row_value_options = 'PARTIAL_JSON'
CREATE TABLE t (id INT PRIMARY KEY, a JSON, n INT, b JSON)
SET @doc = JSON_OBJECT('pad', REPEAT('p', 900), 'name', 'a long first name', 'odd "key".x', 1, 'list', JSON_ARRAY(1, 2, 3), 'gone', 'spare', 'é', 1,
  'deep', JSON_OBJECT('in', JSON_ARRAY(JSON_OBJECT('k', 'value'))))
INSERT INTO t VALUES (1, @doc, 0, @doc), (2, @doc, 0, NULL), (3, @doc, 0, @doc)
UPDATE t SET a = JSON_SET(a, '$.name', 'short', '$.list[1]', 20), n = 1
UPDATE t SET b = JSON_REMOVE(b, '$.gone', '$.list[0]') WHERE id <> 2
UPDATE t SET a = JSON_REPLACE(a, '$."odd \\"key\\".x"', 2, '$.é', 3), b = '{"whole": true}' WHERE id = 1
UPDATE t SET b = JSON_SET(JSON_REMOVE(b, '$.name'), '$.fresh', 5, '$.list[9]', 9, '$.z', 1, '$.""', 2, '$."\\n\\u0001"', 3, '$."a b"', 4) WHERE id = 3
UPDATE t SET a = JSON_SET(a, '$.list[last]', 1.50) WHERE id = 2
UPDATE t SET a = JSON_SET(a, '$.list[last-1]', 7)
UPDATE t SET a = JSON_SET(a, '$.list[last-9]', 8)
UPDATE t SET a = JSON_REMOVE(a, '$.list[last]')
UPDATE t SET a = JSON_REMOVE(a, '$.absent'), n = 2 WHERE id = 2
UPDATE t SET a = JSON_SET(a, '$.deep.in[0].k', 'v', '$.deep.in[0].new', JSON_OBJECT('x', JSON_ARRAY()), '$.deep.in[0].new.x[0]', REPEAT('n', 300))
UPDATE t SET a = JSON_SET(a, '$.name[0]', 'w')
UPDATE t SET a = JSON_SET(a, '$.deep[0].in[0].k', 'u')
UPDATE t SET a = JSON_SET(a, '$.name[1]', 'wrapped')
UPDATE t SET a = JSON_SET(a, '$.list[0]', 0, '$.list', 'replaced')
SET binlog_row_image = 'NOBLOB'
UPDATE t SET n = 3
