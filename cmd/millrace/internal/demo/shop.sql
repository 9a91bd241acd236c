-- The demo's story. A statement ends with a semicolon at the end of a line.

CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, city VARCHAR(40));
CREATE TABLE orders (id INT PRIMARY KEY, customer INT NOT NULL, total DECIMAL(8,2) NOT NULL, status ENUM('new','paid','shipped') NOT NULL);

INSERT INTO customers VALUES (1, 'Zoë', 'Zürich'), (2, '陈静', '杭州');

BEGIN;
INSERT INTO orders VALUES (101, 1, 9.50, 'new');
INSERT INTO orders VALUES (102, 2, 120.00, 'new');
COMMIT;

UPDATE orders SET status = 'paid', total = 12.00 WHERE id = 101;

BEGIN;
DELETE FROM customers;
ROLLBACK;

DELETE FROM orders WHERE id = 102;

ALTER TABLE orders ADD COLUMN shipped_on DATE AFTER total;

UPDATE orders SET status = 'shipped', shipped_on = '2026-03-05' WHERE id = 101;
