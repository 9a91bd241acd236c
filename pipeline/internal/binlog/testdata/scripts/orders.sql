-- servers: 8.4
CREATE TABLE t (id BIGINT PRIMARY KEY, customer_id INT NOT NULL, product_id INT NOT NULL, quantity INT NOT NULL, amount DECIMAL(12,2) NOT NULL,
  order_no VARCHAR(32) NOT NULL, address VARCHAR(128), note VARCHAR(255), status ENUM('new','paid','packed','shipped','cancelled') NOT NULL,
  created_at DATETIME(6) NOT NULL, updated_at TIMESTAMP NOT NULL, attrs JSON)
INSERT INTO t WITH RECURSIVE numbers (n, h) AS (SELECT 1, CRC32(1) UNION ALL SELECT n + 1, CRC32(n + 1) FROM numbers WHERE n < 40)
  SELECT n, h % 5000000, h % 99991, 1 + h % 9, h % 1000003 / 100, CONCAT('ORD-', LEFT(MD5(n), 16)),
  CONCAT(h % 997, ELT(1 + h % 4, ' Maple', ' Station', ' Müller', ' Harbour'), ' Street, Apt ', h % 89, ', ', h % 99989),
  SUBSTRING('leave at the front door please call before delivery gift wrap fragile ring bell twice office hours only back entrance', 1 + h % 61, 30 + h % 23),
  1 + h % 5, TIMESTAMP'2026-01-01 00:00:00' + INTERVAL h * 7001 MICROSECOND, TIMESTAMP'2026-01-01 00:00:00' + INTERVAL h % 30000001 SECOND,
  JSON_OBJECT('ch', ELT(1 + h % 3, 'web', 'app', 'store'), 'n', h % 991, 'gift', h % 2 = 0) FROM numbers
