-- what: EXCHANGE PARTITION, which swaps the rows of two tables and logs none of them
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE whole (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
CREATE TABLE staged (id INT PRIMARY KEY, v INT);
INSERT INTO whole VALUES (1, 1), (11, 11);
INSERT INTO staged VALUES (2, 2);
ALTER TABLE whole EXCHANGE PARTITION low WITH TABLE staged;
UPDATE whole SET v = 0;
UPDATE staged SET v = 0;
