# The stream that docker-compose.yml runs.
name: shop
source:
  url: mysql://millrace:${MYSQL_PASSWORD}@mysql:3306
  tables: ["shop.*"]
sinks:
  - type: kafka
    brokers: [kafka:19092]
