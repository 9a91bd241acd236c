# The stream that docker-compose.yml runs.
name: shop
http: ":9464"
source:
  url: mysql://millrace:${MYSQL_PASSWORD}@mysql:3306
  tables: ["shop.*"]
  start: snapshot
sinks:
  - type: kafka
    brokers: [kafka:19092]
