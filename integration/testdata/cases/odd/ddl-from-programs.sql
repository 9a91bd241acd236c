-- what: DDL that migration tools run through procedures and prepared statements, from another database and with errors caught
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE DATABASE aux_tools CHARACTER SET cp1251;
CREATE TABLE item (id INT PRIMARY KEY, a VARCHAR(5));
CREATE TABLE aux_tools.item (id INT PRIMARY KEY, a VARCHAR(5));
CREATE TABLE doomed (id INT PRIMARY KEY);
DELIMITER //
CREATE PROCEDURE aux_tools.migrate() BEGIN
  DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
  ALTER TABLE item ADD b VARCHAR(5) FIRST;
  ALTER TABLE item ADD b INT;
  ALTER TABLE item ADD c INT, DROP nothing;
  CREATE TABLE item (other INT);
  CREATE TABLE clash (id INT PRIMARY KEY) SELECT 1 AS id UNION ALL SELECT 1;
  RENAME TABLE item TO moved, nothing TO something;
  CREATE TABLE IF NOT EXISTS clash (name VARCHAR(5) PRIMARY KEY);
END//
DELIMITER ;
CALL aux_tools.migrate();
INSERT INTO aux_tools.item VALUES ('я', 1, 'ю');
INSERT INTO aux_tools.clash VALUES ('ж');
INSERT INTO item VALUES (1, 'a');
PREPARE step FROM 'ALTER TABLE item ADD u INT UNSIGNED /*!99999 , ADD never INT */ /*!50000 , ADD ever INT */ ; ';
EXECUTE step;
INSERT INTO item VALUES (2, 'b', 4000000000, 3);
/* ApplicationName=Tool */ alter table item /*!99999 drop a, */ change u  w int unsigned -- rename it
  after id;
UPDATE item SET ever = 4;
CREATE TEMPORARY TABLE doomed (other TEXT);
ALTER TABLE doomed ADD more INT;
CREATE INDEX m ON doomed (more);
TRUNCATE doomed;
ALTER TABLE doomed RENAME TO shade;
CREATE TABLE solid LIKE shade;
ALTER TABLE shade RENAME TO doomed;
DROP TABLE doomed;
INSERT INTO doomed VALUES (1);
INSERT INTO solid VALUES ('s', 1);
