"""Texts that hold a credential, which stands between « and ». All are invented and model-labelled.

Keys are put together from pieces, so that no scanner takes this file for a leak.
"""

import random
import string

_chance = random.Random(0)


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_chance.choices(alphabet, k=length))


def hex_digits(length):
    return made_up(length, "0123456789abcdef")


def key(*prefix, length):
    return f"«{''.join(prefix)}{made_up(length)}»"


def pem(kind):
    edge = "-" * 5
    return f"{edge}BEGIN {kind}{edge}\n«{made_up(64)}»\n{made_up(40)}==\n{edge}END {kind}{edge}"


# The rules were written with these in view.
TUNED = [
    # Addresses
    f"https://api.example.org/v1/search?api_key=«{hex_digits(32)}»&q=x",
    f"https://api.example.org/data?get=NAME&key=«{hex_digits(40)}»",
    f"requests.get('https://example.org/?token=«{made_up(24)}»&page=2')",
    "https://example.org/login?user=ann&password=«sunshine»&next=/",
    "postgresql://ann:«Winter2024#lab»@db/x",
    'create_engine("mysql+pymysql://root:«p@ss/w0rd?»@10.0.0.5:3306/sales")',
    "redis://:«hunter2»@cache:6379/0",
    "mongodb+srv://ann%40lab:«Tr0ub4dor&3»@cluster0.example.net/?retryWrites=true",
    f"git clone https://«{hex_digits(40)}»@git.example.org/lab/x.git",
    "jdbc:oracle:thin:scott/«tiger99»@db:1521/orcl",
    f"https://x.blob.example.net/c/a.csv?sv=2022-11-02&sp=r&sig=«{made_up(40)}%3D»",
    "https://hooks.sl" + f"ack.com/services/«T0{made_up(8)}/B0{made_up(8)}/{made_up(24)}»",
    # Connection strings
    'pyodbc.connect("DRIVER={ODBC Driver 18};SERVER=db;UID=ann;PWD=«sunshine»;")',
    "Server=db;UID=ann;PWD={«a;b=c!9»};Encrypt=yes",
    "Server=db;User Id=ann;Password=«Winter2024!»;Trusted_Connection=False",
    'psycopg.connect("host=db dbname=x user=ann password=«sunshine»")',
    f"AccountName=lab;AccountKey=«{made_up(86)}==»;EndpointSuffix=example.net",
    # Code
    'connect(host="db", user="ann", password="«correct horse»")',
    "DB_PASSWORD = '«Kx9!mq2»'",
    'db_pass = "«sunshine»"',
    'password: str = "«it\'s me 2»"',
    'os.environ["PGPASSWORD"] = "«letmein»"',
    'os.getenv("DB_PASSWORD", "«Autumn#23»")',
    'requests.get(url, auth=("ann", "«opensesame»"))',
    'server.login("ann@example.org", "«abcd efgh ijkl mnop»")',
    '.option("password", "«Spark2024»")',
    f'headers = {{"Authorization": "Bearer «{made_up(30)}»"}}',
    "Authorization: Basic «YW5uOnN1bnNoaW5l»",
    f'params = {{"apikey": "«{made_up(16, string.ascii_uppercase + string.digits)}»"}}',
    'password <- "«Rstats#1»"',
    "CREATE USER ann WITH PASSWORD '«sunshine»';",
    "ALTER USER 'ann'@'%' IDENTIFIED BY '«N3w!pass»';",
    # Commands
    "%env DB_PASSWORD=«sunshine»",
    "%env DB_PASSWORD «Winter2024»",
    "export PGPASSWORD=«blue.Heron7»",
    "!PGPASSWORD=«sunshine» psql -h db",
    "!mysql -u root -p«S3cret!» sales",
    "!curl -u ann:«sunshine» https://example.org",
    "!sshpass -p '«hunter2»' ssh ann@host",
    "!wget --user ann --password «Gale#2024» https://example.org",
    f"!tool login --token «{made_up(32)}»",
    # Files
    f'{{"username":"ann","key":"«{hex_digits(32)}»"}}',
    "[client]\nuser=ann\npassword=«sunshine»\n",
    "[db]\nuser = ann\npassword = «moonlight»\n",
    "database:\n  user: ann\n  password: «sunshine»\n  port: 5432\n",
    "config.yaml:3:   password: «sunshine»",
    "'database:\\n  user: ann\\n  password: «sunshine»\\n'",
    "smtp:\n  password: «482913»  # the shared one\n",
    "machine example.org\n  login ann\n  password «sunshine»\n",
    "db.example.org:5432:sales:ann:«sunshine»\n",
    f"[default]\naws_secret_access_key = «{made_up(20)}/{made_up(19)}»\n",
    f"Access key ID,Secret access key\n{made_up(8)},«{made_up(40)}»\n",
    "site,username,password\nexample.org,ann,«sunshine»\n",
    f"//registry.example.org/:_authToken=«{made_up(36)}»",
    f'{{"auths": {{"example.org": {{"auth": "«{made_up(27)}=»"}}}}}}',
    f"    client-key-data: «{made_up(900)}»\n",
    "<server><username>ann</username><password>«sunshine»</password></server>",
    "- name: DB_PASSWORD\n  value: «sunshine»\n",
    "spring.datasource.password=«sunshine»\n",
    # Sentences
    "The password is «Winter2024!», ask Ann if it fails.",
    "# db password: «hunter2»",
    # Formats
    pem("OPENSSH PRIVATE" + " KEY"),
    pem("PGP PRIVATE" + " KEY BLOCK"),
    key("sk", "-proj-", length=48),
    key("gh", "p_", length=36),
    key("h", "f_", length=34),
    key("np", "m_", length=36),
    key("ya", "29.", length=60),
    key("xo", "xb-", length=40),
    f"«{'AK' + 'IA'}{made_up(16, string.ascii_uppercase + '234567')}»",
    f"«{'da' + 'pi'}{hex_digits(32)}»",
    # More of each kind
    'conn = snowflake.connector.connect(user="ANN", password="«Fr0sty!peak»", account="xy123")',
    'driver = GraphDatabase.driver(uri, auth=("neo4j", "«graphs-4-all»"))',
    'ftp = FTP("ftp.example.org", "ann", "«upload2023»")',
    "client = MongoClient(host, username=\"ann\", password='«m0ng0$db»')",
    'Elasticsearch(url, basic_auth=("elastic", "«+kT9=wq2LmX»"))',
    f'fred = Fred(api_key="«{hex_digits(32)}»")',
    f'Entrez.api_key = "«{hex_digits(36)}»"',
    f'wandb.login(key="«{hex_digits(40)}»")',
    f'MAPBOX = "«{"p" + "k."}eyJ{made_up(50)}.{made_up(22)}»"',
    f"REDCAP_TOKEN = '«{hex_digits(32).upper()}»'",
    'USER, PASSWORD = "ann", "«Lab-2024-x»"',
    'Sys.setenv(DB_PWD = "«tidyverse1»")',
    "%sql postgresql://ann:«c0ffee%21»@db.example.org/sales",
    "amqp://ann:«r@bbit»@mq.example.org:5672//",
    "jdbc:sqlserver://db:1433;databaseName=x;user=ann;password=«Sq1!server»;",
    "DATABASE_URL=postgres://ann:«tulip:red»@db/x\nDEBUG=1",
    "!pip install --index-url https://ann:«wheel$2024»@packages.example.org/simple x",
    "!docker run -e MYSQL_ROOT_PASSWORD=«dolphin» mysql",
    "!unzip -P «archive77» data.zip",
    "!smbclient //nas/lab -U ann%«Share#99»",
    "$env:SMTP_PASS = '«mailbox12»'",
    f"url: https://climate.example.org/api\nkey: «{'-'.join(map(hex_digits, (8, 4, 4, 4, 12)))}»\n",
    f"[DEFAULT]\nhost = https://example.org\ntoken = «{made_up(36)}»\n",
    '[connections.lab]\nuser = "ann"\npassword = "«two words»"\n',
    "services:\n  db:\n    environment:\n      - POSTGRES_PASSWORD=«elephant»\n",
    "lab:\n  outputs:\n    dev:\n      user: ann\n      pass: «marmalade»\n",
    f'{{"installed": {{"client_id": "1.example", "client_secret": "«{made_up(24)}»"}}}}',
    "Namespace(host='db', passwd='«quiet0wl»', port=3306)",
    "DEBUG connecting as ann with password «Gr33n-tea»",
    "Login: ann / Passwort: «Sommer2024!»",
    f"X-Auth-Token: «{hex_digits(32)}»",
    'ssh.connect("host", username="ann", password="«paramiko rocks»")',
    'oracledb.connect(user="ann", password="«Ora#19c»", dsn="db/orcl")',
    'cfg = dict(host="db", user="ann", pwd="«tangerine»")',
    'storage_options = {"key": "ann", "secret": "«minio12345»"}',
    f's3 = boto3.client("s3", aws_session_token="«{made_up(120)}»")',
    f'os.environ["KAGGLE_KEY"] = "«{hex_digits(32)}»"',
    f"con.sql(\"SET s3_secret_access_key='«{made_up(40)}»'\")",
    f"CREATE SECRET (TYPE s3, KEY_ID 'lab', SECRET '«{made_up(40)}»');",
    'PASSWD="«z9 x8 y7»"',
    "mssql+pyodbc://ann:«Pa$$w0rd?»@dsn",
    'proxies = {"https": "http://ann:«pr0xy!»@proxy.example.org:8080"}',
    "Driver={PostgreSQL};Uid=ann;Pwd=«Oslo 2024»;",
    "Host=db;Username=ann;Password=«giraffe»",
    f"https://api.example.org/forecast?lat=1&appid=«{hex_digits(32)}»",
    f"https://graph.example.org/me?access_token=«{made_up(60)}»",
    "!psql 'postgresql://ann@db/x?sslmode=require&password=«walnut7»'",
    "!mysqldump --user=ann --password=«backup» sales > a.sql",
    "!echo «Sud0pass» | sudo -S apt-get update",
    "set DB_PASSWORD=«Windows10!»",
    "DB_USER=ann\nDB_PASS=«kingfisher»\n",
    "[pypi]\nusername = ann\npassword = «upload-me-2»\n",
    "[lab]\nhost=db\nport=5432\npassword=«heron»\n",
    "db:\n  password: «correct horse battery»\n",
    f"PRIVATE-TOKEN: «{made_up(20)}»",
    f"Ocp-Apim-Subscription-Key: «{hex_digits(32)}»",
    "user: ann, pw: «Blu3berry»",
]

# These were in view too, and are still missed. They count with the tuned ones.
KNOWN_ERRORS = [
    f'census = Census("«{hex_digits(40)}»")',
    'pymssql.connect("db.example.org", "ann", "«Ms$ql2024»", "sales")',
    f'login("«{made_up(37)}»")',
    "sftp://ann:«{curly}9»@files.example.org/in",
    "mail:\n  password: '«it''s 4 me»'\n",
]

# These were written after the rules, which have not been changed for them.
HELD_OUT = [
    'conn = mysql.connector.connect(\n    host="db",\n    user="ann",\n    password="«Lemon tree 8»",\n)',
    'DB = {"HOST": "db", "USER": "ann", "PASSWORD": "«dj@ngo»"}',
    'PASSWORD = "«1234»"',
    'my_pw = "«Otter!2023»"',
    'SECRET_KEY = "«k3(x&9+w!m=2^pq»"',
    f'NCBI_KEY = "«{hex_digits(36)}»"',
    f'auth.set_access_token("«{made_up(50)}»", other)',
    f'gh = Github("«{"gh" + "p_"}{made_up(36)}»")',
    'gis = GIS("https://maps.example.org", "ann", "«Map$2024»")',
    'session.auth = HTTPDigestAuth("ann", "«digest me»")',
    f'requests.post(url, data={{"token": "«{hex_digits(32).upper()}»", "content": "record"}})',
    f'spark.conf.set("fs.azure.account.key.lab.example.net", "«{made_up(86)}==»")',
    'dbConnect(odbc(), UID = "ann", PWD = "«ggplot2!»")',
    "clickhouse://default:«c^h*2024»@10.1.2.3:9000/logs",
    "ftp://ann:«100%sure»@ftp.example.org/a.csv",
    "OperationalError: could not connect to postgresql+psycopg2://ann:«Fjord#7»@db:5432/x",
    "DSN=warehouse;UID=ann;PWD=«W@reh0use#1»",
    f"https://example.org/api?format=json&api-key=«{made_up(32)}»",
    "!PGPASSWORD='«two words»' pg_dump sales",
    "!lftp -u ann,«Tr4nsfer» files.example.org",
    f'!curl -H "X-API-Key: «{made_up(28)}»" https://example.org',
    "!java -Ddb.password=«espresso» -jar load.jar",
    "EARTHDATA_PASSWORD=«Orbit2024»\n",
    '{\n  "host": "db",\n  "passwd": "«lighthouse»"\n}',
    "[remote]\ntype = sftp\nuser = ann\npass = «Xk2_9fPq-7Lw»\n",
    "ldap:\n  bind_dn: cn=ann\n  bind_password: «Dir3ctory»\n",
    '<add name="db" connectionString="Server=db;User Id=ann;Password=«dotnet#5»" />',
    "host        db\nuser       ann\npassword    «Ser1es!»\ndtype: object",
    "Use ann / «Guest#2024» to sign in.",
    "密码: «Zhong2024»",
]
