-- what: Aria's crash-safe tables, which cannot roll back, beside InnoDB in transactions that do
-- servers: mariadb
CREATE TABLE safe (id INT PRIMARY KEY, n INT) ENGINE=InnoDB;
CREATE TABLE kept (id INT PRIMARY KEY, n INT) ENGINE=Aria TRANSACTIONAL=1;
CREATE TEMPORARY TABLE marker (n INT) ENGINE=MyISAM;
BEGIN; INSERT INTO safe VALUES (1, 1); INSERT INTO kept VALUES (1, 1); INSERT INTO marker VALUES (1); ROLLBACK;
BEGIN; INSERT INTO safe VALUES (2, 2); SAVEPOINT s; INSERT INTO safe VALUES (3, 3); UPDATE safe, kept SET safe.n = 9, kept.n = 9; ROLLBACK TO s; COMMIT;
BEGIN NOT ATOMIC DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; INSERT INTO kept VALUES (4, 4), (1, 0); END;
XA START 'aria'; INSERT INTO safe VALUES (5, 5); INSERT INTO kept VALUES (5, 5); XA END 'aria'; XA PREPARE 'aria'; XA ROLLBACK 'aria';
XA START 'aria'; INSERT INTO kept VALUES (6, 6); XA END 'aria'; XA PREPARE 'aria'; XA COMMIT 'aria';
XA START 'aria'; INSERT INTO safe VALUES (7, 7); INSERT INTO kept VALUES (7, 7); XA END 'aria'; XA ROLLBACK 'aria';
