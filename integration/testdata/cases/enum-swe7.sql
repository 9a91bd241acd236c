-- what: ENUM and SET labels in swe7, which has letters where ASCII has brackets, so that its seven-bit codes are not ASCII
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE ort (id INT PRIMARY KEY, e ENUM('Malmö','Växjö'), s SET('å','ü')) CHARSET=swe7;
INSERT INTO ort VALUES (1, 1, 3), (2, 2, 1);
