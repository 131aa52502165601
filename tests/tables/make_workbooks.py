"""Writes the workbooks in files/, with two libraries that store cells in different ways."""

from datetime import date, datetime
from pathlib import Path

import openpyxl
import xlsxwriter

FILES = Path(__file__).parent / "files"
ROWS = [
    ["sold", "zip", "size", "open", "price"],
    [date(2024, 1, 31), 1234, 1.1, True, 10.5],
    [datetime(2024, 2, 1, 12, 30), 75001, None, False, 21],
    [date(2024, 3, 5), 1234, 1.234, True, 7],
]
OTHER = [["a", "label"], [5, "x"], [6, "y"]]


def with_openpyxl() -> None:
    book = openpyxl.Workbook()
    sheet, other = book.active, book.create_sheet("Other")
    sheet.title = "2024"
    for row in [["Sales"], [], *ROWS]:
        sheet.append(row)
    for cell in sheet["B"]:
        cell.number_format = "00000"
    for row in OTHER:
        other.append(row)
    book.save(FILES / "openpyxl.xlsx")


def with_xlsxwriter() -> None:
    options = {"date_1904": True, "default_date_format": "[$-409]d/m/yy h:mm"}
    with xlsxwriter.Workbook(FILES / "xlsxwriter_1904.xlsx", options) as book:
        hidden, sheet, other = (book.add_worksheet(name) for name in ("Hidden", "2024", "Other"))
        sheet.activate()
        hidden.hide()
        sheet.write("B2", "Sales")
        sheet.set_column("C:C", None, book.add_format({"num_format": "00000"}))
        sheet.set_column("F:F", None, book.add_format({"num_format": '0.0 "days";[Red]-0.0'}))
        for number, row in enumerate(ROWS):
            sheet.write_row(3 + number, 1, row)
        sheet.write_formula("F6", "=F5*2", None, 21)
        sheet.write_rich_string("D4", "si", book.add_format({"bold": True}), "ze")
        for number, row in enumerate(OTHER):
            other.write_row(number, 0, row)


with_openpyxl()
with_xlsxwriter()
