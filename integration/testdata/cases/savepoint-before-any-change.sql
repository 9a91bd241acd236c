-- what: a savepoint set before the transaction's first change, and names that are set twice or released, with undone rows that a temporary table keeps in the binlog
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE purse (id INT PRIMARY KEY, n INT) ENGINE=InnoDB;
CREATE TEMPORARY TABLE marker (n INT) ENGINE=MyISAM;
INSERT INTO marker VALUES (0);
BEGIN;
SAVEPOINT first;
INSERT INTO purse VALUES (1, 1);
UPDATE purse, marker SET purse.n = -1, marker.n = 1;
ROLLBACK TO first;
INSERT INTO purse VALUES (2, 2);
SAVEPOINT twice;
INSERT INTO purse VALUES (3, 3);
SAVEPOINT twice;
SAVEPOINT gone;
RELEASE SAVEPOINT gone;
UPDATE purse, marker SET purse.n = -2, marker.n = 2;
ROLLBACK TO twice;
INSERT INTO purse VALUES (4, 4);
ROLLBACK TO twice;
COMMIT;
BEGIN;
SAVEPOINT `é`;
INSERT INTO purse VALUES (5, 5);
SAVEPOINT `Äx`;
UPDATE purse, marker SET purse.n = -3, marker.n = 3;
ROLLBACK TO `ax`;
COMMIT;
