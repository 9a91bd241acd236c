-- what: CREATE TABLE from design tools, laid out as the server prints it but in the client's character set and mode
-- servers: 5.7 8.0 8.4 9.6 mariadb
CREATE TABLE IF NOT EXISTS `answer` (
  `id` INT NOT NULL,
  `e` ENUM('?', 'y') NULL,
  PRIMARY KEY (`id`))
ENGINE = InnoDB
DEFAULT CHARACTER SET = utf8mb4;
INSERT INTO answer VALUES (1, '?');
SET character_set_client = latin1, character_set_connection = latin1, sql_mode = 'NO_BACKSLASH_ESCAPES';
CREATE TABLE `piped` (
  `id` int(11) NOT NULL,
  `é` enum('é','a\nb') CHARACTER SET utf8mb4 DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB;
INSERT INTO piped VALUES (1, 1), (2, 2);
