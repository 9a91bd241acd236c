-- After SET NAMES, statements are sent in that character set.
SET NAMES latin1
CREATE TABLE `café` (id INT PRIMARY KEY, größe ENUM('groß','Köln') DEFAULT 'Köln') CHARSET=utf8mb4
CREATE TABLE `thé` SELECT * FROM `café`
DROP TABLE `café`
SET NAMES gbk
CREATE TABLE `订单` (id INT PRIMARY KEY, `状态` ENUM('新建','乗') COMMENT '乗', `乣` INT, 乗 INT) CHARSET=utf8mb4
CREATE TABLE 副本 SELECT * FROM 订单
DROP TABLE 订单
SET NAMES sjis
CREATE TABLE 表 (a ENUM('表', 'ｱ', 'ソ')) CHARSET=utf8mb4
SET NAMES utf8
CREATE TABLE three (a ENUM('é', '🍎')) CHARSET=utf8mb4
SET NAMES utf8mb4
SET character_set_connection = latin1
CREATE TABLE lossy (a ENUM('é', '雪')) CHARSET=utf8mb4
SET NAMES binary
CREATE TABLE unconverted (a ENUM('é', 'b') CHARSET latin1 DEFAULT 'é', b ENUM('é', '🍎') CHARSET utf8mb4, c SET('я') CHARSET cp1251, d ENUM('ab', 'c') CHARSET utf16, e CHAR(2) CHARSET latin1 DEFAULT _utf8mb4'é', f INT DEFAULT '7')
SET character_set_client = utf8mb4
ALTER TABLE unconverted ADD g ENUM('é') CHARSET latin1, ALTER e SET DEFAULT 'ü'
