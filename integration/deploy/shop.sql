-- The sample database of docker-compose.yml, and an account that can only read.
CREATE USER millrace IDENTIFIED BY 'millrace';
GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO millrace;

CREATE DATABASE shop;
CREATE TABLE shop.orders (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  item VARCHAR(40) NOT NULL,
  total DECIMAL(10, 2) NOT NULL,
  status ENUM('placed', 'shipped') NOT NULL DEFAULT 'placed',
  changed_at TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)
);

-- These rows reach Kafka through the snapshot.
INSERT INTO shop.orders (item, total) VALUES ('flour', 12.50), ('oats', 4.20), ('rye', 8.75);
