<worksheet><sheetData><row r="1"><c r="A1" t="s"><v>0</v></c><c t="inlineStr"><is><t>label</t></is></c></row>
<row r="3"><c r="A3" s="1"><v>45322.5</v></c><c r="B3" t="b"><f>1=1</f><v>1</v></c></row></sheetData></worksheet>
