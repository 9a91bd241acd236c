-- what: outbox tables for Debezium's EventRouter; each ends with an event that is routed to "done"
-- servers: 8.4
SET time_zone = '+00:00';

CREATE TABLE usual (
  id CHAR(36) PRIMARY KEY, aggregatetype VARCHAR(255) NOT NULL, aggregateid VARCHAR(255), type VARCHAR(255), payload JSON,
  created DATETIME(3)
);
INSERT INTO usual VALUES
  ('object', 'order', 'a', 'placed', '{"total": 12.5, "lines": [{"sku": "x y", "n": 2}], "paid": true}', '2024-03-05 10:20:30.123'),
  ('escapes', 'order.paid', 'é"\\😀', 'a "b"', '{"t": "é😀 \\"q\\" \\\\ \\n\\u0001 </>"}', '2024-02-29 23:59:59.999'),
  ('array', 'Order-Line_2', 'b', '', '[1, 2, 3]', '1970-01-01 00:00:00.001'),
  ('objects', 'order', 'b', 'x', '[{"a": 1}, {"a": 2}]', '2024-01-01'),
  ('scalar', 'order', 'c', NULL, '"text"', NULL),
  ('no-members', 'order', '', 'x', '{}', NULL),
  ('no-payload', 'order', 'a', 'x', NULL, NULL),
  ('no-key', 'order', NULL, 'x', '{"a": 1}', NULL),
  ('nulls', 'order', 'd', 'x', '{"a": null, "b": [], "c": 1}', NULL),
  ('numbers', 'order', 'e', 'x', '{"a": 18446744073709551615, "b": [1, 2.5]}', NULL);
BEGIN;
INSERT INTO usual VALUES ('deleted', 'order', 'a', 'x', '{"n": 2}', '2024-03-05 10:20:29');
DELETE FROM usual WHERE id = 'deleted';
COMMIT;
UPDATE usual SET type = 'sent' WHERE id = 'object';
UPDATE usual SET id = 'renumbered' WHERE id = 'array';
TRUNCATE usual;
INSERT INTO usual VALUES ('done', 'done', 'z', 'x', '{"a": 1}', NULL);

CREATE TABLE texts (id VARCHAR(20) PRIMARY KEY, aggregatetype TEXT, aggregateid INT, payload TEXT);
INSERT INTO texts VALUES
  ('spaced', 'note', 1, '{ "b" : 1,\n\t"a" : "x y" }\r\n'),
  ('indented', 'note', 2, ' {"a": 1}'),
  ('prose', 'note', -3, 'no "JSON"'),
  ('broken', 'note', 4, '{"a": '),
  ('empty', 'note', 5, ''),
  ('blank', 'note', 6, ' \t\n'),
  ('wide-space', 'note', 7, '　'),
  ('spelling', 'note', 8, '{"a":1.50,"b":"\\u00e9"}'),
  ('last', 'done', 9, 'x');

CREATE TABLE typed (
  uid BINARY(4) PRIMARY KEY, kind ENUM('paid', 'done'), customer BIGINT UNSIGNED, body BLOB, at DATETIME(6),
  money DECIMAL(8,2), day DATE, span TIME(3), moment TIMESTAMP(3) NULL, ratio DOUBLE, part FLOAT, flag BIT(1), bits BIT(12),
  tags SET('a', 'b'), doc JSON, born YEAR, tiny TINYINT(1), preset VARCHAR(9) DEFAULT 'preset'
);
INSERT INTO typed VALUES
  (x'00FF1000', 'paid', 4294967296, x'007F7B', '2024-03-05 10:20:30.123999',
   -12.30, '2024-03-05', '10:20:30.5', '2024-03-05 10:20:30.120', 1e21, 0.1, 1, 258, 'a,b', '{"a": [1, 2]}', 2024, 1, 'set'),
  ('null', 'paid', 7, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  ('past', 'paid', 8, x'0801', NULL, 1, '1969-07-20', '23:59:59', NULL, -1, -1, 0, 1, 'b', '1', 2155, 0, 'é'),
  ('zero', 'paid', 0, '', '2024-01-01', 0, '1970-01-01', '00:00:00', '2024-01-01', 0, 0, 0, 0, '', '[]', 1901, 0, '');
INSERT INTO typed (uid, kind, customer, body) VALUES ('done', 'done', 1, 'x');
