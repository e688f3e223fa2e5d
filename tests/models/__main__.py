from tests.models import add, missing

for name in missing():
    add(name)
    print(name)
