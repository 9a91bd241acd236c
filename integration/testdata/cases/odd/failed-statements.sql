-- what: statements that fail halfway or are rolled back, on engines that keep what was written and through triggers
-- servers: 5.7 8.0 mariadb
CREATE TABLE safe (id INT PRIMARY KEY, n INT) ENGINE=InnoDB;
CREATE TABLE trail (id INT PRIMARY KEY, n INT) ENGINE=MyISAM;
CREATE TABLE heap (id INT PRIMARY KEY, n INT) ENGINE=MEMORY;
CREATE TRIGGER note AFTER INSERT ON safe FOR EACH ROW INSERT INTO trail VALUES (NEW.id, NEW.n);
DELIMITER //
CREATE PROCEDURE attempt() BEGIN
  DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
  INSERT INTO heap VALUES (1, 1), (2, 2), (1, 3);
  INSERT INTO safe VALUES (1, 1), (2, 2), (1, 3);
  START TRANSACTION;
  INSERT INTO safe VALUES (3, 3);
  INSERT INTO safe VALUES (4, 4), (3, 5);
  SAVEPOINT s;
  INSERT INTO safe VALUES (5, 5);
  UPDATE safe, heap SET safe.n = 50, heap.n = 50 WHERE safe.id = 3 AND heap.id = 1;
  ROLLBACK TO s;
  COMMIT;
  START TRANSACTION;
  INSERT INTO safe VALUES (6, 6);
  UPDATE safe, heap SET safe.n = 60, heap.n = 60 WHERE safe.id = 3 AND heap.id = 2;
  ROLLBACK;
END//
DELIMITER ;
CALL attempt();
REPLACE INTO heap VALUES (1, 7), (8, 8);
DELETE FROM heap;
