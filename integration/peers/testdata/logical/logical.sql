-- what: tables with equal keys for Debezium's ByLogicalTableRouter; the last row is that of the table "done"
-- servers: 8.4
CREATE TABLE order_00 (id INT PRIMARY KEY, note VARCHAR(20));
CREATE TABLE order_01 (id INT PRIMARY KEY, note VARCHAR(20));
CREATE TABLE log_00 (note VARCHAR(20));
CREATE TABLE done (id INT PRIMARY KEY);
INSERT INTO order_00 VALUES (1, 'a'), (2, 'b');
INSERT INTO order_01 VALUES (1, 'c'), (2, 'd');
INSERT INTO log_00 VALUES ('e');
UPDATE order_01 SET note = 'f' WHERE id = 1;
UPDATE order_00 SET id = 3 WHERE id = 2;
DELETE FROM order_00 WHERE id = 1;
INSERT INTO done VALUES (1);
