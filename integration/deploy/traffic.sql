-- One round of sample traffic: each order is placed, shipped and then removed.
INSERT INTO orders (item, total) VALUES (ELT(1 + FLOOR(RAND() * 3), 'flour', 'oats', 'rye'), ROUND(1 + RAND() * 99, 2));
UPDATE orders SET status = 'shipped' WHERE id + 2 = LAST_INSERT_ID();
DELETE FROM orders WHERE id + 10 <= LAST_INSERT_ID();
